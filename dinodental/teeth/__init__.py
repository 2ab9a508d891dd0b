"""Tooth numbers, and which tooth a finding lies on."""
