"""What a file of rules is written with."""
