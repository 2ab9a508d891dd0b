"""The release that this is. The light wheel has another name, so the installed metadata cannot tell."""

VERSION = "0.2.0"
