# Include this file, and extend .wheelfarm. See docs/ci.md.
.wheelfarm:
  image: $WHEELFARM_IMAGE # made from deploy/Dockerfile
  interruptible: true
  variables:
    FARM_CI_WHAT: .
    FARM_CI_FLAGS: ""
    FARM_CI_OUT: dist
    FARM_CI_SANDBOX: none # Docker's default settings allow none
  script:
    - /opt/wheelfarm/share/wheelfarm/ci-build
  after_script:
    - /opt/wheelfarm/share/wheelfarm/ci-build finish
  cache:
    key: wheelfarm-$CI_JOB_NAME_SLUG
    paths: [.wheelfarm-ci/cache]
    when: always
  artifacts:
    paths: [$FARM_CI_OUT]
