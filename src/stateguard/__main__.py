"""`python -m stateguard`."""

from stateguard.cli import main

raise SystemExit(main())
