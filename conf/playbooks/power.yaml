# A segment's action comes from the first play that matches it. See docs/report.md.
plays:
  - when_any:
      - {column: ["*days_to_pay*"], high: true, median_above: 30}
      - {column: [late_share], high: true, mean_above: 0.3}
      - {column: ["late_pay*", "*[ _]late_pay*"], exclude: ["*fee*", "*date*"], high: true, index_above: 150, median_above: 1}
      - {column: ["*arrears*", "*欠费*"], exclude: ["*date*", "*since*", "*日期*"], high: true, index_above: 150, median_above: 0}
    action:
      en: Offer direct debit or a payment plan, and send reminders before the due date.
      zh: 推荐自动代扣或分期缴费，并在到期前发送提醒。
  - job: [value, clv]
    segment: [1]
    max_share: 0.5
    action:
      en: Give each a named account manager, a yearly energy review and priority restoration.
      zh: 配备专属客户经理，提供年度用能诊断和优先抢修。
  - job: clv
    leaving: true
    action:
      en: Check whether the account is still supplied, and send a low-cost win-back message.
      zh: 核实是否仍在用电，并发送低成本的召回信息。
  - leaving: true
    action:
      en: Call before the contract renews, with a fixed-price offer.
      zh: 在合同续签前致电，并提供固定电价方案。
  # With the default periods, a flat load has 29% of its use in the evening and 25% at night.
  - when: [{column: evening_share, median_above: 0.38, median_below: 1.01}]
    min_peak_ratio: 1.3
    unless: &vacant [{column: mean_kw, median_below: 0.05}]
    action:
      en: Offer a time-of-use tariff that rewards moving use out of the evening peak.
      zh: 推荐峰谷分时电价，鼓励将用电移出晚高峰。
  # A peak at dawn can put over 40% of the use before 06:00.
  - when: [{column: ["night*share", "*[ _]night*share", "*谷电*比*"], median_above: 0.45, median_below: 1.01}]
    min_peak_ratio: 1.3
    unless: *vacant
    action:
      en: Check that they are on a night tariff, and offer smart heating or charging control.
      zh: 确认其已使用谷电电价，并推荐智能采暖或充电控制。
  - job: load
    leaving: false
    when: [{column: weekend_ratio, median_below: 0.7}, {column: day_share, median_above: 0.35}]
    unless: *vacant
    action:
      en: Offer a business tariff and rooftop solar, which matches weekday daytime use.
      zh: 推荐工商业电价和屋顶光伏，以匹配工作日白天用电。
  # The load factor is mean over maximum import: about 0.17 for a home.
  - job: load
    when: [{column: load_factor, median_above: 0.6}, {column: mean_kw, median_above: 2}]
    action:
      en: Offer a baseload contract, and ask about interruptible supply.
      zh: 推荐基荷合同，并洽谈可中断负荷。
  - leaving: false
    when_any:
      - {column: [growth, "use_growth", "*kwh*growth*", "*consumption*growth*", "*电量增长*"], high: true, median_above: 0.05}
      - {column: ["*added_capacity*", "*增容*"], exclude: ["*date*", "*日期*"], high: true, median_above: 0}
    when:
      - &large_user  # in kWh; several times a home's yearly use
        column: ["*kwh", cons_12m, "*consumption*", "*用电量*"]
        exclude: ["*price*", "*cost*", "*gas*", "*export*", "*forecast*", "*date*"]
        high: true
        median_above: 50000
    action:
      en: Ask about expansion plans, and offer a capacity upgrade ahead of need.
      zh: 了解其扩产计划，提前提供增容服务。
  - leaving: false
    when_any:
      - {<<: *large_user, index_above: 200}
      - {column: mean_kw, high: true, index_above: 200, median_above: 6}
    action:
      en: Offer an energy audit and a demand-response contract.
      zh: 提供能效诊断，并推荐需求响应合同。
