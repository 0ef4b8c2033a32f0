"""Example configs and playbooks, which install as `segmill.conf`."""
