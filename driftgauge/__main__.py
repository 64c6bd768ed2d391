from driftgauge.cli.app import main

main()
