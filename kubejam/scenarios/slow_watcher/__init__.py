"""kubernetes#127553: a watcher that falls behind is closed, and comes back further behind."""
