"""What the modules do, for panels and scripts alike."""
