from trodden.daemon.cli import main

main()
