"""Reports as people and Prometheus read them."""
