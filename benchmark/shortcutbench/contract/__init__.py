"""What every plugin must do, as checks that need no test runner, no download and no Ray."""
