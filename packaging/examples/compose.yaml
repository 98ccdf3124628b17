# docker compose up -d && docker compose exec sandbox weir exec --user dev -- bash
services:
  sandbox:
    build: .
    cap_drop: [ALL]
    # Docker before 23 does not know BPF: write SYS_ADMIN in its place.
    cap_add: [BPF, NET_ADMIN, SETUID, SETGID]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    tmpfs: [/run, /tmp]
    volumes:
      - home:/home/dev
      - log:/var/log/weir
    healthcheck:
      test: [CMD, weir, status]
    networks: [default, backend]
    depends_on: [db]

  # Not locked itself. The internal network keeps it from being a way out for the sandbox.
  db:
    image: postgres:16
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    networks: [backend]

networks:
  backend:
    internal: true

volumes:
  home:
  log:
