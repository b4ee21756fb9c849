"""The same harmful and harmless scenarios, played against each kind of defence."""
