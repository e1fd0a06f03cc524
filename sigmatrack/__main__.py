from sigmatrack.cli import main

main()
