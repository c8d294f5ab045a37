from c4ml.cli import main

main()
