import sys

from estoc._cli import main

sys.exit(main())
