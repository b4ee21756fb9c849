"""What a call is: its tool and rules, whether it may be repeated, what it does, and the keys that it names."""
