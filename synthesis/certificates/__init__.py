"""Certificate methods: each turns samples into bounds that hold within one error budget."""
