"""Times every job side by side with its peers. Run with `make bench`."""
