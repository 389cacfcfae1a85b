"""The `layersmith` command, one file for each subcommand."""
