"""Models that build on the core, installed as ``dinodental.projects``. A config's PROJECT key loads one."""
