"""Private: the start-up hook, and the adapters for DomainBed and WILDS."""
