from vaeprobe.cli import main

main()
