from roomwise.cli import main

main()
