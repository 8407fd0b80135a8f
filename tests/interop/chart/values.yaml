image: app:1
