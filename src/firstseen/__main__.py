from firstseen.cli.app import main

main()
