"""The `cat-engine` command: a module per subcommand, each a thin shell over one library call.

Modules here import the library inside their functions, so that `--help` answers at once.
"""
