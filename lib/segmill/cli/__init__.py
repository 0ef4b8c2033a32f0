"""The command line: options, config files, progress and exit codes."""
