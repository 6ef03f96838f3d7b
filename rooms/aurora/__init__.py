"""Aurora's congestion-control task (Jay et al., ICML 2019): choose a sending rate for an unknown link."""
