from gpmigrate.cli import main

main()
