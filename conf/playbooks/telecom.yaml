# A segment's action comes from the first play that matches it. See docs/report.md.
plays:
  - when:
      - column: ["*service?calls*", "*servicecalls*", "*complain*", "*投诉*"]
        exclude: ["*date*", "*days*", "*since*", "*resolved*", "*日期*"]
        high: true
        index_above: 150
        mean_above: 0.3
    action:
      en: Have a senior agent call and close the open problem before making any offer.
      zh: 先由资深客服回访并解决遗留问题，再推荐优惠。
  - job: [segment, value, churn]
    leaving: true
    when: [{column: ["*contract*", "*合约*"], level: ["month*", "*月付*"], share_above: 0.7}]
    action:
      en: Offer a discount for moving from a monthly to a yearly contract.
      zh: 提供由月付转为年约的优惠。
  - job: [value, clv]
    segment: [1]
    max_share: 0.5
    action:
      en: Give priority support and early handset upgrades.
      zh: 提供优先客服和提前换机权益。
  - job: clv
    leaving: true
    action:
      en: Send a low-cost win-back message.
      zh: 发送低成本的召回信息。
  - leaving: true
    action:
      en: Ask what would make them stay, before selling anything more.
      zh: 先了解其留网意愿，暂缓推销。
  - when_any:  # most joined in the last six months
      - {column: [tenure, "tenure*month*", "months?as?customer", "在网时长", "在网月数"], low: true, index_below: 50, median_below: 6.5}
      - {column: ["tenure*day*", "在网天数"], low: true, index_below: 50, median_below: 183}
    action:
      en: Make a welcome call, and check that the plan fits their use.
      zh: 进行新客回访，确认套餐与用量匹配。
  - leaving: false
    when:
      - column: ["intl*", "*[ _]intl*", "*international*", "*roaming*", "*漫游*"]
        exclude: ["*plan*", "*bundle*", "*price*", "*rate*", "*date*", "*套餐*"]
        high: true
        index_above: 150
        median_above: 0
    unless:  # they have one
      - {column: &plans ["*intl*plan*", "*international*plan*", "*roaming*plan*"], level: ["yes", "true", "y", "t"]}
      - {column: *plans, mean_above: 0.5}
    action:
      en: Offer an international or roaming bundle.
      zh: 推荐国际或漫游套餐。
  - leaving: false
    when:  # spend or use in a period; a lifetime total grows with tenure alone
      - column: ["*monthly*charge*", "*monthly*bill", "*monthly*spend*", "*monthly*minutes*", "arpu", "minutes", "*[ _]day?minutes", "*月*消费金额*"]
        exclude: ["*refund*", "*date*"]
        high: true
        index_above: 125
    action:
      en: Offer a larger bundle that lowers their price per unit.
      zh: 推荐单价更低的大容量套餐。
