from roomwise.cli import program

program()
