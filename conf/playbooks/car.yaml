# A segment's action comes from the first play that matches it. See docs/report.md.
plays:
  - when:
      - column: ["*complain*", "*投诉*"]
        exclude: ["*date*", "*days*", "*since*", "*resolved*", "*日期*"]
        high: true
        index_above: 150
        mean_above: 0.3
    action:
      en: Have the service manager call, and offer a free inspection.
      zh: 由服务经理回访，并赠送一次免费检测。
  - leaving: true
    when: &warranty_ends  # in months or days
      - {column: ["*warranty*left*", "*warranty*remain*", "*remain*warranty*", "*质保剩余*", "*剩余质保*"], exclude: ["*year*", "*年*"], low: true, median_below: 6}
    action:
      en: Offer a discount on the next service, to keep them after the warranty.
      zh: 提供下次保养折扣，在质保到期后留住客户。
  - when:
      - {column: [distance, distance_km, "*distance*dealer*", "*dealer*distance*", "*到店距离*", "距离"], high: true, median_above: 20}
    action:
      en: Offer collection and return, or a mobile service visit.
      zh: 提供上门取送车或移动保养服务。
  - job: [value, clv]
    segment: [1]
    max_share: 0.5
    action:
      en: Give a courtesy car and first choice of appointments.
      zh: 提供代步车和优先预约。
  - job: clv
    leaving: true
    action:
      en: Send a low-cost service reminder.
      zh: 发送低成本的保养提醒。
  - leaving: false
    when: *warranty_ends
    unless: [{column: "*service?plan*", level: ["yes", "true", "y", "t"]}, {column: "*service?plan*", mean_above: 0.5}]
    action:
      en: Offer an extended warranty or a fixed-price service plan.
      zh: 推荐延保或固定价格的保养套餐。
  - leaving: false
    when: [{column: ["*mileage*", "*odometer*", "*里程*"], exclude: ["*limit*", "*allowance*", "*warranty*"], high: true, median_above: 60000}]
    action:
      en: Offer a tyre and brake package, and a trade-in valuation.
      zh: 推荐轮胎和刹车套餐，并提供置换估价。
