from bookables.cli import main

main()
