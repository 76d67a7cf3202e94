import sys

from scitfds.cli.main import main

sys.exit(main())
