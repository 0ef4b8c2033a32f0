from segmill.cli.main import main

main()
