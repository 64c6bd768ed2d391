from consumer.cli.app import main

main()
