from dinodental.cli import main

main()
