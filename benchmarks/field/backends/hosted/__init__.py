"""Parts that the fakes of several hosted services have in common."""
