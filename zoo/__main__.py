from zoo.cli import main

if __name__ == "__main__":  # a config could name this module
    raise SystemExit(main())
