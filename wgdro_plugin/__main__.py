import sys

from wgdro_plugin.cli import main

sys.exit(main())
