"""Every option, declared once, for the command line, config files, Python and the reference."""
