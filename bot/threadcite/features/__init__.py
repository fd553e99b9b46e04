"""Each module or package here registers its commands, actions and jobs as a `Feature`."""
