from kernellab.cli.commands import program

program.run()
