"""Race fixtures."""
