from pointnudge.cli import main

main()
