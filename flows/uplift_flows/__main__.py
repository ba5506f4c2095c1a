from uplift_flows.cli import main

main()
