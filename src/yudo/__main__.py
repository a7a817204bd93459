from yudo._cli.main import main

main()
