# How the images that the suites use would behave. The script fills in $date and $web_port.
format: 1
pods:
  - start_after: 200ms
    stop_after: 200ms
    exec:
      - {command: [date], stdout: "$date\n"}
      - {command: [date, foo], stderr: "date: invalid date 'foo'\n", exit_code: 1}
      - {command: [cat], echo_stdin: true}
  - match: {image: nginx}
    exec: [{command: [dd, ...]}]
    ports: {80: $web_port}
  - match: {image: busybox}
    logs: [this is a test]
    exec:
      - {command: [/bin/sh, -c, "for i in * do date; done"], stdout: "$date\n$date\n$date\n"}
      - {command: [uptime], stdout: "up 1 min\n"}
