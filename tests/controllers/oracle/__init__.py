"""Cases that give the same result on kubejam and on the real controller manager and scheduler."""
