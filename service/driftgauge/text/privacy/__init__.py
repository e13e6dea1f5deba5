"""Detection and masking of personal data and credentials, in text and in JSON."""
