from shortcutbench.cli.app import main

main()
