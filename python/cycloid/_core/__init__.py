"""What every part uses: arrays, partitions, checks of numbers, callbacks and display."""
