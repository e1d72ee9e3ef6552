from w2vcli.cli import main

main(prog_name="w2v")
